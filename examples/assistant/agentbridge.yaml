# An agent made of a model, a skill, some documents, an MCP server and two sub-agents.
#
#   ollama pull qwen3
#   agentbridge serve --config examples/assistant/agentbridge.yaml
#
# For another model, set MODEL, such as MODEL=anthropic:claude-haiku-4-5, and its provider's key.
agents:
  assistant:
    target: ${MODEL:-ollama:qwen3}
    description: Helps to ship releases.
    instructions: You help a small team to ship releases. Be brief.
    skills: skills
    knowledge: knowledge
    subagents: [planner, scribe]
    mcp_servers:
      everything:
        command: ${EVERYTHING:-npx -y @modelcontextprotocol/server-everything}
    policy: # every other tool of the server needs approval
      - {tool: everything_echo, action: allow}

  # Put your own agents here. Until then, both are the demo, reached over two protocols.
  planner:
    target: a2a:${PEER:-http://127.0.0.1:8787}/agents/demo
    description: Plans a release.
  scribe:
    target: agui:${PEER:-http://127.0.0.1:8787}/agents/demo/agui
    description: Saves notes.
  demo: "demo:"
