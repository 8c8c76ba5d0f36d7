"""The two types of settings, the request and the plan, and how a run stores them."""
