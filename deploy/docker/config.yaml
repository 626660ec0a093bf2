# The demo, until you mount your own config over /etc/shiftwatch/config.yaml.
source: {type: demo}
metrics: {listen: "0.0.0.0:9464"}  # A container's loopback cannot be published or scraped.
