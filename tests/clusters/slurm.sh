#!/bin/bash
# Runs a one-node Slurm with two fake GPUs, for the tests of `--on slurm`. `start_cluster` in
# setup.sh starts it as process 1 of new namespaces, so it has no route to any network. Its argument
# is the folder of the clusters' tools. It creates the file `ready` once the node is up.
set -eu
# Refuse to run outside a new PID namespace, where the mounts below would affect the real machine.
[ $$ = 1 ] || exit 2
home=$1 state=$1/slurm
mkdir -p "$state"/{ctld,spool}
cd "$state"
hostname localhost
ip link set lo up
# getaddrinfo fails unless the machine has an address other than the loopback address.
ip addr add 192.0.2.20/32 dev lo
for program in slurmctld slurmd slurmstepd; do ln -sf $program-wlm "$home/root/usr/sbin/$program"; done
mount -t overlay overlay -o "lowerdir=$home/root/usr:/usr" /usr
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/munge /run/gpu
mknod /run/gpu/nvidia0 c 1 3
mknod /run/gpu/nvidia1 c 1 5
head -c 128 /dev/urandom >/run/munge/key
chmod 600 /run/munge/key
munged --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
cat >slurm.conf <<END
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
StateSaveLocation=$state/ctld
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MpiDefault=none
MailProg=/bin/true
ReturnToService=2
KillWait=5
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=2000 Gres=gpu:h100:2
PartitionName=gpu Nodes=n1 Default=YES MaxTime=60 State=UP PriorityTier=1
PartitionName=short Nodes=n1 MaxTime=5 State=UP PriorityTier=1
PartitionName=urgent Nodes=n1 MaxTime=5 State=UP PriorityTier=2
END
echo 'Name=gpu Type=h100 File=/run/gpu/nvidia[0-1]' >gres.conf
export SLURM_CONF=$state/slurm.conf
slurmctld -D >ctld.log 2>&1 &
slurmd -D -N n1 >node.log 2>&1 &
until [ "$(sinfo -hp gpu -o %t 2>/dev/null)" = idle ]; do sleep 0.2; done
touch ready
wait
