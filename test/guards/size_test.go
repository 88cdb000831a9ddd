package guards_test

import "flag"

var isFullSize = flag.Bool("full", false, "run the load tests at full size, which takes minutes")

func selectSize[T any](small, large T) T {
	if *isFullSize {
		return large
	}
	return small
}
