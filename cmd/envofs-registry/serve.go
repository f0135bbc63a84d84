package main

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/envofs/envofs/cmd/internal/cli"
	"github.com/envofs/envofs/internal/message"
	"github.com/envofs/envofs/internal/registry/server"
	"github.com/envofs/envofs/internal/registry/server/bucket"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve [flags]", Args: cli.Args(0, 0), Short: "answer pushes and pulls"}
	location := storeFlag(cmd)
	flags := cmd.Flags()
	address := flags.String("listen", "127.0.0.1:8470", "the `ADDRESS` to listen on")
	certFile := flags.String("tls-cert", "", "serve HTTPS with the certificate chain in this PEM `FILE`")
	keyFile := flags.String("tls-key", "", "the PEM `FILE` with that certificate's private key")
	allowHTTP := flags.Bool("allow-http", false, "serve plain HTTP beyond loopback, as behind a proxy that does TLS")
	maxSize := byteSize(256 << 20)
	flags.Var(&maxSize, "max-size", "the largest bundle to take")
	rate := flags.Float64("rate", 100, "allow each token `N` requests a second, and bursts of twice that")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !(*rate >= 0.001 && *rate <= 1e9) { // also false for NaN
			return cli.Usagef("--rate must be between 0.001 and 1000000000")
		}
		config, err := loadTLS(*certFile, *keyFile)
		if err != nil {
			return err
		}
		listener, err := listen(*address, config != nil || *allowHTTP)
		if err != nil {
			return err
		}
		defer listener.Close()
		store, err := bucket.Init(cmd.Context(), *location)
		if err != nil {
			return err
		}
		defer store.Close()

		log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
		srv := server.New(store, server.Limits{MaxSize: int64(maxSize), Rate: *rate}, log)
		srv.TLSConfig = config
		return server.Serve(cmd.Context(), srv, listener, log.With("store", *location))
	}
	return cmd
}

// loadTLS returns nil for plain HTTP.
func loadTLS(certFile, keyFile string) (*tls.Config, error) {
	if (certFile == "") != (keyFile == "") {
		return nil, cli.Usagef("--tls-cert and --tls-key go together")
	}
	if certFile == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("cannot load the TLS certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}}, nil
}

func listen(address string, beyondLoopback bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, cli.Usagef("--listen is not HOST:PORT: %w", err)
	}
	if !beyondLoopback && !resolved.IP.IsLoopback() {
		return nil, message.WithHint(cli.Usagef("plain HTTP on %s would show tokens to the network", address),
			"give --tls-cert and --tls-key, or --allow-http if a proxy in front does TLS")
	}
	return net.Listen("tcp", resolved.String())
}
