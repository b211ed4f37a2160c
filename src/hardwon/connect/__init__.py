"""How coding agents reach Hardwon: hooks, their installation, and the MCP server."""
