exports_files(["alerts.yml"])
