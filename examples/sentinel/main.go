// Sentinel caches through a Redis that Sentinel fails over. Only the client
// differs from a standalone set-up.
//
//	go run ./examples/sentinel -master mymaster -sentinels 127.0.0.1:26379
package main

import (
	"flag"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/gormcache/gormcache/examples/internal/demo"
)

func main() {
	master := flag.String("master", "mymaster", "the `name` under which Sentinel watches the master")
	sentinels := flag.String("sentinels", "127.0.0.1:26379", "the Sentinels' `addresses`, separated by commas")
	flag.Parse()

	// Leave ReplicaOnly off: a replica may lag behind an invalidation.
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    *master,
		SentinelAddrs: demo.SplitAddresses(*sentinels),
		Password:      os.Getenv("REDIS_PASSWORD"),
	})
	if err := demo.ReadWriteRead(os.Stdout, client); err != nil {
		log.Fatal(err)
	}
}
