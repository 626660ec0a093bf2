apiVersion: 1
providers:
  - name: shiftwatch
    folder: shiftwatch
    type: file
    options:
      path: /etc/grafana/shiftwatch
