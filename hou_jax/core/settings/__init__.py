"""The typed settings behind Python keywords, the config file and the command line."""
