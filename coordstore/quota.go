package coordstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// crowded is the share of the quota at which things are dropped early.
	crowded = 0.8
	// dropSteps is into how many parts the ledger's bodies are split for dropping.
	dropSteps = 16
	// commitsToFree is how many commits etcd may need to count a page as free:
	// one to free it, two to outlast its own readers, and one to report it.
	commitsToFree = 4
	// defaultQuota is assumed for etcd before 3.6, which does not report its own.
	defaultQuota = 2 << 30
)

// Usage is how full the fullest member of the store is.
type Usage struct {
	InUse, Size, Quota int64
}

func (u Usage) crowded() bool { return float64(u.InUse) > crowded*float64(u.Quota) }

// Usage asks the members that answer. It needs a login that may read etcd's status.
func (s *Store) Usage(ctx context.Context) (Usage, error) {
	var fullest Usage
	var failure error
	for _, endpoint := range s.client.Endpoints() {
		try, cancel := context.WithTimeout(ctx, tryTimeout)
		status, err := s.client.Status(try, endpoint)
		cancel()
		if err != nil {
			failure = err
		} else if status.DbSizeInUse >= fullest.InUse {
			fullest = Usage{InUse: status.DbSizeInUse, Size: status.DbSize, Quota: status.DbSizeQuota}
		}
	}
	if fullest.Size == 0 {
		return fullest, fmt.Errorf("%w: %w", ErrUnavailable, failure)
	}
	if fullest.Quota <= 0 {
		fullest.Quota = defaultQuota
	}
	return fullest, nil
}

// relieve makes room in a crowded store, dropping first what is missed least.
// A record that still answers duplicates is never dropped: at worst it loses
// its result, and they are told that the call is already done.
func (s *Store) relieve(ctx context.Context) error {
	usage, err := s.Usage(ctx)
	if rejected(err) {
		return nil
	}
	now, all := time.Now(), clientv3.GetPrefixRangeEnd(callsPrefix)
	spent := func(r *Record) bool { return r.spent(now) }
	hasRoom := func() (bool, error) {
		usage, err := s.reclaim(ctx)
		return !usage.crowded(), err
	}
	remedies := []func() error{
		func() error { return nil }, // history alone may be the cause
		func() error { return s.dropBodies(ctx, spent, hasRoom) },
		func() error { return s.dropBodies(ctx, func(r *Record) bool { return r.Status == Succeeded }, hasRoom) },
		func() error { return s.sweepRecords(ctx, all, spent) },
	}
	for step := 0; err == nil && usage.crowded(); step++ {
		if step == len(remedies) {
			return errors.New("the store is nearly full of records that still count: raise its quota or shorten windows")
		}
		s.log.Warn("the store is nearly full, so old data is dropped early", "in_use", usage.InUse, "quota", usage.Quota)
		if err = remedies[step](); err == nil {
			usage, err = s.reclaim(ctx)
		}
	}
	if err != nil {
		return err
	}
	return s.disarm(ctx)
}

// dropBodies deletes the requests and results of the records chosen, oldest
// first, until there is room. Only a compaction shows that, so it asks no more
// than about dropSteps times.
func (s *Store) dropBodies(ctx context.Context, chosen func(*Record) bool, hasRoom func() (bool, error)) error {
	all, err := s.read(ctx, clientv3.OpGet(callsPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly()))
	if err != nil {
		return err
	}
	step, dropped := all.Responses[0].GetResponseRange().Count/dropSteps, int64(0)
	var deletes []clientv3.Op
	flush := func() error {
		reply, err := s.commit(ctx, txn{then: deletes})
		deletes = nil
		for i := 0; err == nil && i < len(reply.Responses); i += 2 {
			dropped += max(reply.Responses[i].GetResponseDeleteRange().Deleted, reply.Responses[i+1].GetResponseDeleteRange().Deleted)
		}
		return err
	}
	err = s.scanRecords(ctx, callsPrefix, clientv3.GetPrefixRangeEnd(callsPrefix), func(record *Record) (bool, error) {
		if chosen(record) {
			deletes = append(deletes, clientv3.OpDelete(requestsPrefix+record.ID), clientv3.OpDelete(resultsPrefix+record.ID))
		}
		if len(deletes) < maxOps {
			return true, nil
		}
		if err := flush(); err != nil || dropped <= step {
			return true, err
		}
		dropped = 0
		room, err := hasRoom()
		return !room, err
	})
	if err != nil || len(deletes) == 0 {
		return err
	}
	return flush()
}

// reclaim compacts all history, and returns the usage after it.
func (s *Store) reclaim(ctx context.Context) (Usage, error) {
	reply, err := s.read(ctx, clientv3.OpGet(metaKey))
	if err == nil {
		err = s.compact(ctx, reply.Header.Revision)
	}
	if err != nil {
		return Usage{}, err
	}
	for _, endpoint := range s.client.Endpoints() {
		s.countFreedPages(ctx, endpoint, reply.Header.Revision)
	}
	return s.Usage(ctx)
}

// countFreedPages brings a member's usage up to date with a compaction, or else
// results would be dropped for room that is already there. A full store commits
// nothing by itself. Asked for the same compaction again, the member waits for
// the first, commits, and refuses. One that is down has no usage to correct.
func (s *Store) countFreedPages(ctx context.Context, endpoint string, compacted int64) {
	conn, err := s.client.Dial(endpoint)
	if err != nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, slowChore)
	defer cancel()
	for range commitsToFree {
		_, err := etcdserverpb.NewKVClient(conn).Compact(ctx, &etcdserverpb.CompactionRequest{Revision: compacted, Physical: true})
		if !errors.Is(rpctypes.Error(err), rpctypes.ErrCompacted) {
			return
		}
	}
}

// disarm lifts etcd's alarm for lack of space, which blocks all writes until
// the members' files have been made smaller. It does not wait for one that is
// down: if that comes back too large, it raises the alarm for another round.
func (s *Store) disarm(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, slowChore)
	defer cancel()
	list, err := s.client.AlarmList(ctx)
	if err != nil {
		return err
	}
	alarms := slices.DeleteFunc(list.Alarms, func(alarm *etcdserverpb.AlarmMember) bool {
		return alarm.Alarm != etcdserverpb.AlarmType_NOSPACE
	})
	if len(alarms) == 0 {
		return nil
	}
	silent := SilentMembers(ctx, s.client)
	for _, endpoint := range s.client.Endpoints() {
		if slices.Contains(silent, endpoint) {
			continue
		}
		if _, err := s.client.Defragment(ctx, endpoint); err != nil {
			return err
		}
	}
	for _, alarm := range alarms {
		if _, err := s.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm)); err != nil {
			return err
		}
	}
	s.log.Info("the store has room again, and takes writes")
	return nil
}
