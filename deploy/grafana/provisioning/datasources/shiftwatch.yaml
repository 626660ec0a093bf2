apiVersion: 1
datasources:
  - name: Prometheus (shiftwatch)
    uid: shiftwatch
    type: prometheus
    access: proxy
    url: ${SHIFTWATCH_PROMETHEUS_URL}
    jsonData:
      timeInterval: 15s  # The scrape interval, from which rates take their span.
