package testserver_test

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/idemkit/idemkit/internal/testserver"
)

func TestReplyIsLostEvenIfTheFirstMatchGetsNone(t *testing.T) {
	server := testserver.StartRedis(t, testserver.Debian)
	proxy := testserver.StartProxy(t, server.Addr)
	send := func(command string) net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Write([]byte(command + "\r\n")); err != nil {
			t.Fatal(err)
		}
		return conn
	}
	proxy.LoseReplyTo("marked")
	send("BLPOP marked 0").Close()
	testserver.Await(t, "the unanswered command to arrive", func() error {
		if server.Info("cmdstat_blpop") == "" && server.Info("blocked_clients") == "0" {
			return errors.New("it has not")
		}
		return nil
	})
	testserver.Await(t, "a reply to be lost", func() error {
		conn := send("ECHO marked")
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		if _, err := conn.Read(make([]byte, 1)); err == nil || proxy.Lost() != 1 {
			return errors.New("none was")
		}
		return nil
	})
}
