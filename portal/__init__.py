"""How people and programs reach the audit."""
