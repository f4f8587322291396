package conf_test

import (
	"fmt"

	"github.com/zmqdr/zmqdr/conf"
)

func ExampleParse() {
	file, err := conf.Parse("routes.yaml", []byte("local_queues: {REPLIES: {max_depth: 500}}"))
	fmt.Println(file.LocalQueues["REPLIES"].MaxDepth, err)
	// Output: 500 <nil>
}
