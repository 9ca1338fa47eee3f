#!/bin/sh
# make-disk.sh SYSTEM OVERLAY KUBELET DISK IMAGE…, in mount and process namespaces of its own.
# The guest's own containerd imports the images here, natively, which takes seconds where emulation takes minutes.
set -eu
system=$1 overlay=$2 kubelet=$3 disk=$4
shift 4
root=$disk.root
cp -a "$system" "$root"
cp -r --remove-destination "$overlay/." "$root"
cp -L "$kubelet" "$root/usr/local/bin/kubelet"

mount -t proc proc "$root/proc"
mount -t tmpfs tmpfs "$root/run"
chroot "$root" containerd --log-level=error &
daemon=$!
until [ -S "$root/run/containerd/containerd.sock" ]; do
  kill -0 $daemon
  sleep 0.2
done
for image; do chroot "$root" ctr --namespace=k8s.io images import - <"$image"; done
kill $daemon
wait $daemon || true
umount "$root/proc" "$root/run"

mke2fs -q -t ext4 -d "$root" "$disk" 12G
rm -rf "$root"
