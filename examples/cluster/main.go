// Cluster caches through a Redis Cluster. Only the client differs from a
// standalone set-up: rows spread over the shards by themselves.
//
//	go run ./examples/cluster -nodes 127.0.0.1:7000,127.0.0.1:7001,127.0.0.1:7002
package main

import (
	"flag"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/examples/internal/demo"
)

func main() {
	nodes := flag.String("nodes", "127.0.0.1:7000", "the `addresses` of some nodes, separated by commas")
	flag.Parse()

	// Leave ReadOnly and the Route options off: a replica may lag behind an invalidation.
	client := redis.NewClusterClient(&redis.ClusterOptions{
		Addrs:    demo.SplitAddresses(*nodes),
		Password: os.Getenv("REDIS_PASSWORD"),
	})
	if err := demo.ReadWriteRead(os.Stdout, client); err != nil {
		log.Fatal(err)
	}
}
