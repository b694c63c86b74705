"""The check of an export against its model, and the texts that it runs on."""
