package coordstore

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// CallIDs returns up to limit IDs that start as given, oldest first.
func (s *Store) CallIDs(ctx context.Context, start string, limit int) ([]string, error) {
	reply, err := s.read(ctx, clientv3.OpGet(callsPrefix+start, clientv3.WithPrefix(), clientv3.WithKeysOnly(), clientv3.WithLimit(int64(limit))))
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, kv := range reply.Responses[0].GetResponseRange().Kvs {
		ids = append(ids, strings.TrimPrefix(string(kv.Key), callsPrefix))
	}
	return ids, nil
}
