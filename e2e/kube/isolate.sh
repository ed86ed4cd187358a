#!/bin/bash
# Runs a command where a kubelet can do the machine no harm: in namespaces of
# its own with no route out, in a child of the current cgroup, with the folders
# that a node fills in memory. Everything in there ends with the command.
set -euo pipefail

# Prints "CONTROLLER PATH" for each cgroup v1 hierarchy.
hierarchies() { awk -F: '$2 != "" {print $2, $3}' /proc/self/cgroup; }

outside() {
	local controller path parent file
	cgroups=()
	if ((EUID != 0)) || [[ ! -d /sys/fs/cgroup/memory ]]; then
		echo "the kube suite needs root and cgroup v1" >&2
		exit 1
	fi
	trap remove_cgroups EXIT
	while read -r controller path; do
		parent=/sys/fs/cgroup/${controller#name=}$path
		mkdir "$parent/semel-kube-$$"
		cgroups+=("$parent/semel-kube-$$")
		if [[ $controller == cpuset ]]; then
			for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$parent/semel-kube-$$/$file"; done
		fi
	done < <(hierarchies)
	(
		for path in "${cgroups[@]}"; do echo $BASHPID >"$path/cgroup.procs"; done
		exec setpriv --pdeathsig KILL unshare --net --mount --pid --uts --ipc --cgroup \
			--propagation private --mount-proc --kill-child "$0" --inside "$@"
	)
}

remove_cgroups() {
	local path
	for path in "${cgroups[@]}"; do
		for _ in {1..50}; do # the kernel lets go of a cgroup a moment after its last process
			find "$path" -depth -type d -delete 2>/dev/null && break
			sleep 0.1
		done
	done
}

inside() {
	local dir controller setting
	for dir in /run /var/lib /var/log /opt; do mount -t tmpfs tmpfs "$dir"; done
	mount -t tmpfs tmpfs /sys/fs/cgroup
	while read -r controller _; do
		dir=/sys/fs/cgroup/${controller#name=}
		mkdir "$dir"
		mount -t cgroup -o "${controller/#name=/none,name=}" cgroup "$dir"
	done < <(hierarchies)

	# A kubelet writes machine-wide sysctls unless it finds the values that it wants.
	for dir in /proc/sys/vm /proc/sys/kernel; do mount -o bind,ro "$dir" "$dir"; done
	for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
		echo "${setting#*=}" >"/run/${setting//\//.}"
		mount --bind "/run/${setting//\//.}" "/proc/sys/${setting%=*}"
	done

	hostname node
	ip link set lo up
	# Not exec: the namespace's first process must reap its orphans.
	"$@" &
	wait $!
}

if [[ $1 == --inside ]] && (($$ == 1)); then
	inside "${@:2}"
else
	outside "$@"
fi
