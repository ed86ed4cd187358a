package injector

import (
	"fmt"
	"slices"
	"strings"
)

// object is a part of a manifest that is written, or copied without being read.
type object = map[string]any

// pod is the little of a pod that injection reads. Kubernetes' own types would
// add megabytes to every sidecar, which is this same binary.
type pod struct {
	Metadata *metadata
	Spec     struct {
		InitContainers, Containers                  []container
		Volumes, ImagePullSecrets                   []named
		HostNetwork, HostPID, ShareProcessNamespace bool
		SecurityContext                             object
		NodeSelector                                map[string]string
		OS                                          named
	}
}

type metadata struct {
	Name, GenerateName  string
	Labels, Annotations map[string]string
}

type named struct{ Name string }

type container struct {
	Name, Image, ImagePullPolicy, WorkingDir string
	Env, EnvFrom, VolumeMounts               []object
	SecurityContext                          object
	Ports                                    []struct{ ContainerPort int }
}

func (p *pod) initIndex(name string) int {
	return slices.IndexFunc(p.Spec.InitContainers, func(c container) bool { return c.Name == name })
}

func (p *pod) isInjected() bool {
	return p.initIndex(SidecarName) >= 0 && slices.Contains(p.Spec.Volumes, named{privateVolume})
}

// obstacle returns the reason why the pod can get no sidecar, or nil.
func (p *pod) obstacle() *Skip {
	meta, spec := p.Metadata, &p.Spec
	switch {
	case p.isInjected():
		return nil
	case strings.EqualFold(meta.Labels[injectLabel], "disabled"), strings.EqualFold(meta.Annotations[injectLabel], "disabled"):
		return &Skip{Code: "disabled", Reason: "the pod has " + injectLabel + ": disabled"}
	case meta.Annotations["kubernetes.io/config.mirror"] != "":
		return &Skip{Code: "static_pod", Reason: "the kubelet runs a static pod from its own file"}
	case spec.HostNetwork:
		return unguarded("host_network", "the pod uses the node's network, whose rules and ports are not Semel's to take")
	case spec.HostPID, spec.ShareProcessNamespace:
		return unguarded("shared_processes", "with hostPID or shareProcessNamespace, the agent could read the sidecar's credentials")
	case spec.OS.Name == "windows", spec.NodeSelector["kubernetes.io/os"] == "windows":
		return unguarded("windows", "the sidecar's image is for Linux")
	}
	for _, volume := range spec.Volumes {
		if slices.ContainsFunc(volumes(), func(ours object) bool { return ours["name"] == volume.Name }) {
			return unguarded("name_taken", "the pod has a volume of its own named %s", volume.Name)
		}
	}
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		if skip := c.obstacle(spec.SecurityContext); skip != nil {
			return skip
		}
	}
	return nil
}

func (c container) obstacle(podSecurity object) *Skip {
	if isOurs(c.Name) {
		return unguarded("name_taken", "the pod has a container of its own named %s", c.Name)
	}
	user := c.SecurityContext["runAsUser"]
	if user == nil {
		user = podSecurity["runAsUser"]
	}
	if fmt.Sprint(user) == fmt.Sprint(sidecarUser) {
		return unguarded("user_taken", "container %s runs as the sidecar's user, %d, whose connections are not captured", c.Name, sidecarUser)
	}
	for _, port := range c.Ports {
		if slices.Contains([]int{proxyPort, transparentPort, adminPort}, port.ContainerPort) {
			return unguarded("port_taken", "container %s uses the sidecar's port %d", c.Name, port.ContainerPort)
		}
	}
	return nil
}

func isOurs(name string) bool {
	return name == SidecarName || name == redirectorName || name == stagerName || strings.HasPrefix(name, collectorPrefix)
}

func unguarded(code, format string, args ...any) *Skip {
	return &Skip{Code: code, Reason: fmt.Sprintf(format, args...), Unguarded: true}
}

// unprepared returns the containers that start after the sidecar and do not yet
// trust it.
func (p *pod) unprepared() []agent {
	var agents []agent
	add := func(list string, containers []container, from int) {
		for i := from; i < len(containers); i++ {
			c := containers[i]
			if !slices.ContainsFunc(c.VolumeMounts, func(mount object) bool { return mount["name"] == trustVolume }) {
				agents = append(agents, agent{container: c, path: fmt.Sprintf("/spec/%s/%d", list, i)})
			}
		}
	}
	add("initContainers", p.Spec.InitContainers, p.initIndex(SidecarName)+1)
	add("containers", p.Spec.Containers, 0)
	return agents
}
