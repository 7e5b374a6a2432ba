services:
  default:
    image: debian:13-slim
    command: tail -f /dev/null
    init: true
    network_mode: none
    user: "1000:1000"
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    read_only: true
    tmpfs: ["/tmp:exec"] # the check is copied there and run
