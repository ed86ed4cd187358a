package redirect

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/google/nftables/xt"
	"golang.org/x/sys/unix"
)

const tableName = "semel"

// family is what the rules need to know of IPv4 or IPv6. Each gets a table of
// its own, which works on more kernels than one table for both.
type family struct {
	table       nftables.TableFamily
	destination uint32 // the offset of the address in the header
	loopback    netip.Prefix
}

func families() []family {
	all := []family{{nftables.TableFamilyIPv4, 16, netip.MustParsePrefix("127.0.0.0/8")}}
	if fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
		unix.Close(fd)
		all = append(all, family{nftables.TableFamilyIPv6, 24, netip.MustParsePrefix("::1/128")})
	}
	return all
}

// Install replaces the nftables tables named semel, in one transaction. It
// needs CAP_NET_ADMIN.
func Install(rules Rules) error {
	conn := &nftables.Conn{}
	for _, f := range families() {
		table := conn.AddTable(f.drop(conn))
		add := func(name string, kind nftables.ChainType, priority *nftables.ChainPriority, list ...[]expr.Any) {
			chain := conn.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: nftables.ChainHookOutput, Priority: priority})
			for _, rule := range list {
				conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: rule})
			}
		}
		add("capture", nftables.ChainTypeNAT, nftables.ChainPriorityNATDest, f.capture(rules)...)
		if rules.Gate != nil {
			add("gate", nftables.ChainTypeFilter, nftables.ChainPriorityMangle, f.gate(rules.Gate.Queue))
		}
	}
	return explain(conn.Flush())
}

// Remove deletes what [Install] made, if anything.
func Remove() error {
	conn := &nftables.Conn{}
	for _, f := range families() {
		f.drop(conn)
	}
	return explain(conn.Flush())
}

// drop deletes the family's table. Adding it first makes that succeed whether
// or not it was there.
func (f family) drop(conn *nftables.Conn) *nftables.Table {
	table := conn.AddTable(&nftables.Table{Family: f.table, Name: tableName})
	conn.DelTable(table)
	return table
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, unix.EPERM):
		return fmt.Errorf("changing nftables rules needs the NET_ADMIN capability: %w", unix.EPERM)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.EOPNOTSUPP), errors.Is(err, unix.EPROTONOSUPPORT):
		return fmt.Errorf("the kernel lacks a netfilter module that the rules need: %w", err)
	}
	return fmt.Errorf("change nftables rules: %w", err)
}

func (f family) capture(rules Rules) [][]expr.Any {
	var list [][]expr.Any
	except := func(match []expr.Any) {
		list = append(list, append(match, &expr.Verdict{Kind: expr.VerdictReturn}))
	}
	if !rules.Local {
		const loopbackIndex = 1 // in every namespace
		except(metaIs(expr.MetaKeyOIF, loopbackIndex))
	}
	if rules.Gate != nil {
		except(metaIs(expr.MetaKeyMARK, rules.Gate.Mark))
	}
	for _, user := range rules.ExceptUsers {
		except(metaIs(expr.MetaKeySKUID, user))
	}
	for _, port := range rules.ExceptPorts {
		except(append(isTCP(), load(expr.PayloadBaseTransportHeader, 2, 2), equals(binary.BigEndian.AppendUint16(nil, port))))
	}
	for _, network := range rules.ExceptNetworks {
		if network.Addr().Is4() == f.loopback.Addr().Is4() {
			except(f.goesTo(network))
		}
	}
	return append(list, append(isTCP(),
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, rules.Port)},
		&expr.Redir{RegisterProtoMin: 1},
	))
}

func (f family) gate(queue uint16) []expr.Any {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	// The xtables target is in more kernels than nftables' own queue statement.
	// Its xt_NFQ_info_v3 holds the queue, the number of queues, and flags. With
	// the bypass flag, a connection fails rather than hangs once nobody reads.
	const bypass = 1
	info := make(xt.Unknown, 8)
	for i, field := range []uint16{queue, 1, bypass} {
		binary.NativeEndian.PutUint16(info[2*i:], field)
	}
	return slices.Concat(isTCP(), f.goesTo(f.loopback), []expr.Any{
		load(expr.PayloadBaseTransportHeader, flagsOffset, 1), masked([]byte{syn | ack}), equals([]byte{syn}),
		&expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info},
	})
}

func (f family) goesTo(network netip.Prefix) []expr.Any {
	address := network.Masked().Addr().AsSlice()
	return []expr.Any{
		load(expr.PayloadBaseNetworkHeader, f.destination, uint32(len(address))),
		masked(net.CIDRMask(network.Bits(), 8*len(address))),
		equals(address),
	}
}

func isTCP() []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, equals([]byte{unix.IPPROTO_TCP})}
}

func metaIs(key expr.MetaKey, value uint32) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, equals(binary.NativeEndian.AppendUint32(nil, value))}
}

func load(base expr.PayloadBase, offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: 1, Base: base, Offset: offset, Len: size}
}

func masked(mask []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))}
}

func equals(value []byte) expr.Any {
	return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: value}
}
