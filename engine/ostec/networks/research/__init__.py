"""The paper's own models, which their makers license for research only and which the user fetches."""
