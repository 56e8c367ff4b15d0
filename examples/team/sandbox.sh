#!/bin/sh
# Runs a command under bubblewrap, in a git worktree of its own. The worktree is the current folder.
#
#   SANDBOX_HOME        the user's folder, which holds their clone and the agent's sessions
#   SANDBOX_REPOSITORY  the repository to start from, which the command can only read
#   SANDBOX_PROGRAMS    further folders to show read-only, separated by colons
#
# The command sees those, and the system's programs, and no other file. It shares the host's network.
set -eu
mkdir -p "$SANDBOX_HOME"

# git runs inside too, since a clone that the agent can write may hold hooks.
start='
set -eu
if [ ! -e .git ]; then
	(
		flock 9
		[ -d ~/clone.git ] || git clone --quiet --bare /repository ~/clone.git
		git -C ~/clone.git fetch --quiet /repository HEAD
		# If the folder has been removed, the thread goes on from what it had committed.
		branch=thread/${PWD##*/}
		git -C ~/clone.git show-ref --quiet "refs/heads/$branch" || git -C ~/clone.git branch "$branch" FETCH_HEAD
		git -C ~/clone.git worktree add --quiet --force --force --lock "$PWD" "$branch"
	) 9>~/clone.lock </dev/null >&2
fi
exec "$@"'
set -- sh -c "$start" sandbox "$@"

IFS=:
for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ssl/certs /etc/pki/tls/certs /etc/pki/ca-trust \
	/etc/passwd /etc/group /etc/hosts /etc/resolv.conf /etc/nsswitch.conf ${SANDBOX_PROGRAMS:-}; do
	set -- --ro-bind-try "$path" "$path" "$@"
done

exec bwrap --unshare-all --share-net --cap-drop ALL --new-session --die-with-parent \
	--proc /proc --dev /dev --tmpfs /tmp --setenv TMPDIR /tmp \
	--ro-bind "$SANDBOX_REPOSITORY" /repository \
	--bind "$SANDBOX_HOME" /home/user --setenv HOME /home/user \
	--bind "$PWD" "$PWD" --chdir "$PWD" "$@"
