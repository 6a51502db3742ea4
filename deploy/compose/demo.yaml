services:
  ttft:
    command: [demo, "--web.listen-address=:10076"]
