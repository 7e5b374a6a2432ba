ARG BASE=alpine:3
FROM $BASE
RUN command -v tinyproxy || apk add --no-cache tinyproxy
COPY tinyproxy.conf allowed /etc/tinyproxy/
CMD ["tinyproxy", "-d", "-c", "/etc/tinyproxy/tinyproxy.conf"]
