"""Model calls: specs, providers, retries, typed replies and prompts."""
