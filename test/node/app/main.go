// The one program of the test images. What it does depends on the name that it is run by.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func main() {
	switch filepath.Base(os.Args[0]) {
	case "app":
		go serve()
		fallthrough
	case "pause":
		stop := make(chan os.Signal, 1)
		signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
		<-stop
	default:
		// A binary for policies to name. It runs its arguments, so it can be a rule's fromSource.
		if len(os.Args) > 1 {
			fmt.Print(run(os.Args[1:]))
		} else {
			fmt.Print("ran")
		}
	}
}

// The main process answers for itself, since `kubectl exec` gets the profile afresh even where it has lost it.
func serve() {
	needs := flag.String("needs", "", "a binary that it runs at the start and then regularly, or else exits")
	probes := flag.String("probes", "", "a binary that it tries first of all, and then ten times a second")
	port := flag.String("port", "8080", "where it listens")
	flag.Parse()
	if *probes != "" {
		prober := startProber(*probes)
		http.HandleFunc("/probes", func(response http.ResponseWriter, _ *http.Request) {
			prober.lock.Lock()
			defer prober.lock.Unlock()
			json.NewEncoder(response).Encode(prober)
		})
	}
	if *needs != "" {
		mustRun(*needs)
		go func() {
			for range time.Tick(5 * time.Second) {
				mustRun(*needs)
			}
		}()
	}
	answer("/profile", func(*http.Request) string {
		label, _ := os.ReadFile("/proc/self/attr/current")
		return strings.TrimSpace(string(label))
	})
	answer("/run", func(request *http.Request) string { return run(request.URL.Query()["arg"]) })
	answer("/read", func(request *http.Request) string {
		_, err := os.ReadFile(request.URL.Query().Get("arg"))
		return outcome("read", err)
	})
	answer("/write", func(request *http.Request) string {
		return outcome("written", copySelf(request.URL.Query().Get("arg")))
	})
	answer("/operations", func(request *http.Request) map[string]string {
		return tryOperations(request.URL.Query()["arg"])
	})
	log.Fatal(http.ListenAndServe(":"+*port, nil))
}

func mustRun(binary string) {
	if result := run([]string{binary}); result != "ran" {
		log.Fatalf("%s: %s", binary, result)
	}
}

func copySelf(target string) error {
	program, err := os.ReadFile("/app")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	return os.WriteFile(target, program, 0o755)
}

func answer[T any](path string, handle func(*http.Request) T) {
	http.HandleFunc(path, func(response http.ResponseWriter, request *http.Request) {
		json.NewEncoder(response).Encode(handle(request))
	})
}

func run(command []string) string {
	child := exec.Command(command[0], command[1:]...)
	child.Stdin, child.Stderr = os.Stdin, os.Stderr // An Allow list need not have /dev/null.
	output, err := child.Output()
	return outcome(string(output), err)
}

func outcome(success string, err error) string {
	switch {
	case err == nil:
		return success
	case os.IsPermission(err):
		return "denied"
	default:
		return err.Error()
	}
}
