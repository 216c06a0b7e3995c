"""Reading what people hand us: text, YAML and JSON, and parameters checked by pydantic."""
