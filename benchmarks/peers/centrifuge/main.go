// Relays a Redis stream through Centrifuge, the library under Centrifugo.
//
// It is given every advantage: the reader is in the same process, broadcasts bypass the broker,
// and there is no history, so unlike fanhub's clients its own could not resume.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/centrifugal/centrifuge"
	"github.com/redis/rueidis"
)

var (
	redisURL = flag.String("redis", "", "the Redis URL")
	port     = flag.String("port", "", "the port to listen on")
	batch    = flag.Int64("batch", 10000, "how many entries to read at a time")
	delay    = flag.Duration("delay", 0, "how long a socket's messages gather before a write")
	pem      = flag.String("pem", "", "a file with a certificate and its key, for TLS")
)

func main() {
	flag.Parse()
	// By default it drops a client that is a megabyte behind, or blocks a write for a second.
	node := must(centrifuge.New(centrifuge.Config{ClientQueueMaxSize: 1 << 30}))
	handler := centrifuge.NewWebsocketHandler(node, centrifuge.WebsocketConfig{
		WriteTimeout:               time.Minute,
		ReadBufferSize:             512,
		UseWriteBufferPool:         true,
		ProcessCommandsOffReadLoop: true,
	})
	node.OnConnecting(func(context.Context, centrifuge.ConnectEvent) (centrifuge.ConnectReply, error) {
		return centrifuge.ConnectReply{
			Credentials:        &centrifuge.Credentials{},
			MaxMessagesInFrame: -1,
			WriteDelay:         *delay,
			WriteWithTimer:     true,
			ReplyWithoutQueue:  true,
		}, nil
	})
	node.OnConnect(func(client *centrifuge.Client) {
		client.OnSubscribe(func(_ centrifuge.SubscribeEvent, answer centrifuge.SubscribeCallback) {
			answer(centrifuge.SubscribeReply{}, nil)
		})
	})
	if err := node.Run(); err != nil {
		log.Fatal(err)
	}
	go relay(node.Hub())

	address := "127.0.0.1:" + *port
	if *pem != "" {
		log.Fatal(http.ListenAndServeTLS(address, *pem, *pem, handler))
	}
	log.Fatal(http.ListenAndServe(address, handler))
}

func relay(hub *centrifuge.Hub) {
	options := must(rueidis.ParseURL(*redisURL))
	options.DisableCache, options.ForceSingleClient = true, true
	client := must(rueidis.NewClient(options))
	for last := "0"; ; {
		read := client.B().Xread().Count(*batch).Block(0).Streams().Key("DeviceData").Id(last)
		for _, entry := range must(client.Do(context.Background(), read.Build()).AsXReadSlices())["DeviceData"] {
			last = entry.ID
			for _, field := range entry.FieldValues {
				if field.Field != "DeviceId" || hub.NumSubscribers(field.Value) == 0 {
					continue
				}
				record := &centrifuge.Publication{Data: encode(entry.FieldValues)}
				if err := hub.BroadcastPublication(field.Value, record, centrifuge.StreamPosition{}); err != nil {
					log.Fatal(err)
				}
			}
		}
	}
}

// The JSON that fanhub would send, without reflection unless a text needs escapes.
func encode(fields []rueidis.XRangeFieldValue) []byte {
	out := append(make([]byte, 0, 128), '{')
	for _, field := range fields {
		out = append(appendText(out, field.Field), ':')
		if isInteger(field) {
			out = append(out, field.Value...)
		} else {
			out = appendText(out, field.Value)
		}
		out = append(out, ',')
	}
	out[len(out)-1] = '}'
	return out
}

func isInteger(field rueidis.XRangeFieldValue) bool {
	if field.Field != "Id" && field.Field != "DeviceId" && field.Field != "Timestamp" {
		return false
	}
	return field.Value != "" && !strings.ContainsFunc(field.Value, func(r rune) bool { return r < '0' || r > '9' })
}

func appendText(out []byte, text string) []byte {
	if strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }) {
		return append(out, must(json.Marshal(text))...)
	}
	return append(append(append(out, '"'), text...), '"')
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
