"""How often `ttft compare` is right. See __main__.py."""
