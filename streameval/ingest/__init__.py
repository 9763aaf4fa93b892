"""The writer: it joins ids, commits and acknowledges."""
