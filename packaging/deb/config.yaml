# See /usr/share/doc/agentbridge/docs/configuration.md. Put secrets in /etc/agentbridge/env, and write them
# here as ${NAME}. After a change, run: systemctl reload agentbridge
agents:
  demo: "demo:"
