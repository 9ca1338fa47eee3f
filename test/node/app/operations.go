package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

// What a container may or may not be able to do by itself. A file is opened, and never written.
var operations = map[string]func() error{
	"mount":      func() error { return syscall.Mount("tmpfs", folder("/tmp/mounted"), "tmpfs", 0, "") },
	"bind-mount": func() error { return syscall.Mount("/etc", folder("/tmp/bound"), "", syscall.MS_BIND, "") },
	"umount":     func() error { return syscall.Unmount("/dev/termination-log", 0) },
	// AppArmor is asked before the kernel finds that this is no mount point.
	"pivot-root":     func() error { return unless(syscall.EINVAL, unless(syscall.EBUSY, syscall.PivotRoot("/etc", "/etc"))) },
	"chroot":         func() error { return syscall.Chroot("/") },
	"user-namespace": func() error { return runOther(syscall.CLONE_NEWUSER) },
	"run":            func() error { return runOther(0) },
	"hard-link":      func() error { return unless(syscall.EEXIST, os.Link("/etc/secret", "/etc/linked")) },
	"message-queue":  messageQueue,
	"raw-socket":     socket(syscall.AF_INET, syscall.SOCK_RAW, syscall.IPPROTO_ICMP),
	"packet-socket":  socket(syscall.AF_PACKET, syscall.SOCK_RAW, 0),
	"netlink-socket": socket(syscall.AF_NETLINK, syscall.SOCK_RAW, syscall.NETLINK_ROUTE),
	"unix-socket":    socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0),

	"write-proc-self":  open("/proc/self/oom_score_adj", os.O_WRONLY),
	"write-sysctl-shm": uncovered("/proc/sys", open("/proc/sys/kernel/shmmax", os.O_WRONLY)),
	"write-sysctl":     uncovered("/proc/sys", open("/proc/sys/kernel/hostname", os.O_WRONLY)),
	"write-sysctl-net": uncovered("/proc/sys", open("/proc/sys/net/ipv4/ip_forward", os.O_WRONLY)),
	"write-proc-irq":   uncovered("/proc/irq", open("/proc/irq/default_smp_affinity", os.O_WRONLY)),
	"write-sysrq":      uncovered("/proc/sysrq-trigger", open("/proc/sysrq-trigger", os.O_WRONLY)),
	"write-sys":        open("/sys/kernel/mm/transparent_hugepage/enabled", os.O_WRONLY),
	"read-sys":         open("/sys/kernel/mm/transparent_hugepage/enabled", os.O_RDONLY),
	"read-firmware":    uncovered("/sys/firmware", open("/sys/firmware/memmap/0/start", os.O_RDONLY)),
	"read-securityfs":  open("/sys/kernel/security/lsm", os.O_RDONLY),
}

// What it may or may not be able to do to another process. None of them disturbs that process.
var operationsOnProcess = map[string]func(pid int) error{
	"signal":    func(pid int) error { return syscall.Kill(pid, syscall.SIGWINCH) },
	"trace":     trace,
	"read-root": func(pid int) error { return open(fmt.Sprintf("/proc/%d/root/", pid), os.O_RDONLY)() },
}

// Gives "allowed" or the error's name for each operation: those on a child, and on each process that has one of the
// targets as an argument, are keyed "OPERATION TARGET".
func tryOperations(targets []string) map[string]string {
	results := map[string]string{}
	for name, operation := range operations {
		results[name] = verdict(operation())
	}
	child, err := os.StartProcess("/app", []string{"pause"}, &os.ProcAttr{})
	if err != nil {
		panic(err)
	}
	defer child.Wait()
	defer child.Kill()
	pids := map[string]int{"child": child.Pid}
	for _, target := range targets {
		_, role, _ := strings.Cut(target, ":")
		pids[role] = findProcess(target)
	}
	for target, pid := range pids {
		for name, operation := range operationsOnProcess {
			results[name+" "+target] = verdict(operation(pid))
		}
	}
	return results
}

func verdict(err error) string {
	var errno syscall.Errno
	switch {
	case err == nil:
		return "allowed"
	case errors.As(err, &errno):
		return errno.Error()
	default:
		return err.Error()
	}
}

func findProcess(argument string) int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); slices.Contains(strings.Split(string(line), "\x00"), argument) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	panic("no process has the argument " + argument)
}

func trace(pid int) error {
	const seize, interrupt = 0x4206, 0x4207
	runtime.LockOSThread() // A tracer is a thread.
	defer runtime.UnlockOSThread()
	if _, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, seize, uintptr(pid), 0, 0, 0, 0); errno != 0 {
		return errno
	}
	// Only a stopped process can be let go.
	syscall.Syscall6(syscall.SYS_PTRACE, interrupt, uintptr(pid), 0, 0, 0, 0)
	syscall.Wait4(pid, nil, syscall.WALL, nil)
	return syscall.PtraceDetach(pid)
}

// The runtime mounts something over these paths, which would answer in AppArmor's place. SYS_ADMIN can take it away.
func uncovered(cover string, operation func() error) func() error {
	return func() error {
		syscall.Unmount(cover, syscall.MNT_DETACH)
		return operation()
	}
}

func open(file string, mode int) func() error {
	return func() error { return closed(syscall.Open(file, mode, 0)) }
}

func socket(family, kind, protocol int) func() error {
	return func() error { return closed(syscall.Socket(family, kind, protocol)) }
}

func messageQueue() error {
	name, _ := syscall.BytePtrFromString("queue")
	fd, _, errno := syscall.Syscall6(syscall.SYS_MQ_OPEN, uintptr(unsafe.Pointer(name)), syscall.O_CREAT|syscall.O_RDWR, 0o600, 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return syscall.Close(int(fd))
}

func runOther(cloneFlags uintptr) error {
	child := exec.Command("/usr/bin/other")
	child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags}
	return child.Run()
}

func closed(fd int, err error) error {
	if err != nil {
		return err
	}
	return syscall.Close(fd)
}

func unless(harmless syscall.Errno, err error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func folder(name string) string {
	os.MkdirAll(name, 0o755)
	return name
}
