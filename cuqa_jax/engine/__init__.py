"""The operations behind `QA`: they bring the store, the selector and the model together."""
