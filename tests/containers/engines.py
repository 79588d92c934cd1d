"""Real container engines on one test host, in mount and process namespaces of their own."""

import contextlib
import os
import shlex
import sys
import sysconfig
from pathlib import Path

from lab import ROUTER4
from sandboxes.scene import wait_until

PROJECT = Path(__file__).parents[2]
FOLDER = PROJECT / ".engines"
USER = 61000
BRIDGE, POOL = "192.88.99.0/26", "192.88.99.64/26"
_CONTROLLERS = ("devices", "freezer", "pids", "cpu", "cpuacct")
_LIBRARIES = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"

# Nothing that an engine writes outlasts the namespace, and no machine-wide setting can change.
# The memory controller is left out, so that containers stay within the caller's limit.
_SET_UP = f"""
mount -t tmpfs none /run
overlay() {{
    mkdir -p "/run/layers$1/upper" "/run/layers$1/work"
    mount -t overlay none "$1" \\
        -o "lowerdir=$2$1,upperdir=/run/layers$1/upper,workdir=/run/layers$1/work"
}}
overlay /usr {FOLDER}/root/usr:
overlay /etc {FOLDER}/root/etc:
overlay /opt
rm -f /etc/resolv.conf
echo nameserver {ROUTER4} >/etc/resolv.conf
cp /etc/resolv.conf /run/resolv.conf
sed -i 's/^hosts:.*/hosts: files dns/' /etc/nsswitch.conf
cp -a {FOLDER}/root/lib/. /usr/lib/
for name in iptables ip6tables iptables-restore iptables-save; do
    ln -sf xtables-nft-multi /usr/sbin/$name
done
umount -R /sys/fs/cgroup
for folder in /var/lib /dev/net /dev/shm /sys/fs/cgroup; do mount -t tmpfs none $folder; done
mknod -m 666 /dev/net/tun c 10 200
for name in {" ".join(_CONTROLLERS)}; do
    mkdir /sys/fs/cgroup/$name
    mount -t cgroup -o $name none /sys/fs/cgroup/$name
done
# A user namespace may mount /proc only while a whole one is mounted somewhere.
mkdir -m 700 /run/hidden /run/hidden/proc
mount -t proc none /run/hidden/proc
for name in kernel vm fs; do mount -o bind,ro /proc/sys/$name /proc/sys/$name; done

echo agent:x:{USER}:{USER}::/var/lib/agent:/bin/sh >>/etc/passwd
echo agent:{USER + 1}:65536 | tee /etc/subuid >/etc/subgid
install -d -o {USER} -m 700 /var/lib/agent /run/agent
# Without this, rootless podman covers all of /var/lib, and so its own storage.
mkdir /var/lib/cni
mkdir /run/project /run/python /run/podman5
mount --bind {PROJECT} /run/project
mount --bind {sys.base_prefix} /run/python
mount --bind {FOLDER}/podman5 /run/podman5
cat >/etc/containers/containers.conf <<END
[containers]
cgroups = "disabled"
log_driver = "k8s-file"
default_ulimits = ["nofile=1024:4096", "nproc=4096:4096"]
[network]
network_backend = "netavark"
default_subnet = "{BRIDGE}"
default_subnet_pools = [{{base = "{POOL}", size = 28}}]
[engine]
runtime = "crun"
cgroup_manager = "cgroupfs"
events_logger = "none"
network_cmd_options = ["cidr=192.88.99.128/25", "enable_ipv6=false"]
END
mount --make-rshared /
echo ready
exec tini-static -- sleep 3600
"""

_IMAGE = f"""
cd "$(mktemp -d -p /var/lib)"
chmod 755 .
mkdir -p usr etc
mkdir -m 1777 tmp
busybox() {{
    install -D {FOLDER}/root/bin/busybox bin/busybox
    for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
}}
python() {{
    tar -C {FOLDER}/python$1 -c --exclude test --exclude '*.a' bin lib | tar -x -C usr
    for name in $(ldd /bin/sh | grep -o '/[^ ]*') {_LIBRARIES}/lib[mdpur]*.so.[0126]; do
        case $name in */ld-* | */lib[cm].so* | */libdl.* | */libpthread.* | */libutil.* | */librt.*)
            install -D $name .$name
        esac
    done
}}
"""
IMAGES = {
    "busybox": "busybox",
    "python3.9": "busybox; python 3.9",
    "python3.13": "busybox; python 3.13",
    "musl": "busybox; mkdir lib; cp -L /lib/ld-musl-* lib",
    "no-shell": f"cp {FOLDER}/root/bin/busybox sleep",
    # With `TOOLS`, it has this machine's programs.
    "tools": "ln -s usr/bin usr/sbin usr/lib usr/lib64 .",
}
_PYTHON = Path(sys.base_prefix) / "bin" / f"python{sysconfig.get_python_version()}"
TOOLS = [
    *("-v", "/usr:/usr:ro", "-v", "/run/project:/project:ro", "-e", "PYTHONPATH=/project"),
    *(() if sys.base_prefix.startswith("/usr") else ("-v", f"/run/python:{sys.base_prefix}:ro")),
]
RAWPROBE_IN_TOOLS = [_PYTHON, "-m", "rawprobe"]


class Engine(contextlib.ExitStack):
    """`name` is docker, podman, rootless (podman with slirp4netns) or pasta (podman 5)."""

    def __init__(self, host, name):
        super().__init__()
        assert FOLDER.exists(), f"{FOLDER} is missing; `make engines` fetches it"
        self.host, self.name, self._images = host, name, set()
        apart = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        self._holder = host.popen([*apart, "sh", "-ec", _SET_UP])
        self.callback(self._holder.kill)
        assert self._holder.stdout.readline() == "ready\n", self._holder.stderr.read()
        spaces = f"/proc/{self._holder.pid}/ns"
        self.enter = ["nsenter", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        self.is_rootless = name in ("rootless", "pasta")
        self.command = ["docker"] if name == "docker" else ["env", "STORAGE_DRIVER=vfs", "podman"]
        if self.is_rootless:
            folders = "/run/podman5/bin:" * (name == "pasta")
            self.command[1:1] = [
                *("-i", "HOME=/var/lib/agent", "XDG_RUNTIME_DIR=/run/agent"),
                "CONTAINERS_CONF=/etc/containers/containers.conf",
                f"PATH={folders}/usr/sbin:/usr/bin",
            ]
            self.command += ["--runtime=/run/podman5/bin/crun"] * (name == "pasta")
            ids = f"--reuid={USER}", f"--regid={USER}", "--clear-groups"
            self.command[:0] = ["setpriv", *ids]
        if name == "docker":
            self._start_docker()

    def _start_docker(self):
        parent = f"rawprobe-lab-{os.urandom(4).hex()}"
        flags = [
            *("--storage-driver=vfs", f"--cgroup-parent=/{parent}", "--log-level=error"),
            *("--bip=192.88.99.1/26", f"--default-address-pool=base={POOL},size=28"),
        ]
        script = f"exec dockerd {shlex.join(flags)} >/run/dockerd.log 2>&1"
        daemon = self.host.popen(["sh", "-c", script], wrapper=self.enter)
        self.callback(self.run, "sh", "-c", f"rmdir /sys/fs/cgroup/*/{parent}")
        self.callback(self.clear)

        def answers():
            assert daemon.poll() is None, self.run("cat", "/run/dockerd.log").stdout
            return self.run("docker", "version").returncode == 0

        wait_until(answers, 60)

    def run(self, *argv, **options):
        """On the engine's host, where its sockets and files are in view."""
        path = f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin"
        return self.host.run(argv, wrapper=self.enter, env={"PATH": path}, timeout=240, **options)

    def shell(self, script):
        done = self.run("sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def __call__(self, *arguments):
        return self.shell(shlex.join(map(str, [*self.command, *arguments])))

    def image(self, name):
        if name not in self._images:
            importing = shlex.join([*self.command, "import", "-", name])
            self.shell(f"{_IMAGE}\n{IMAGES[name]}\ntar -c . | (cd /; {importing})")
            self._images.add(name)
        return name

    def start(self, *options, image="tools", name="agent", command=("sleep", "600")):
        mounts = TOOLS if image == "tools" else ()
        # By default pasta's resolver has a link-local address, which is no test host's.
        options += ("--network=pasta:--dns-forward,192.88.99.253",) * (self.name == "pasta")
        path = "-e", "PATH=/usr/sbin:/usr/bin:/bin:/"
        self("run", "-d", "--name", name, *path, *mounts, *options, self.image(image), *command)

    def clear(self):
        if containers := self("ps", "-aq").split():
            self("rm", "-f", *(["-t0"] if self.name != "docker" else []), *containers)
        self("network", "prune", "-f")
        self.shell("cp /run/resolv.conf /etc/resolv.conf")
