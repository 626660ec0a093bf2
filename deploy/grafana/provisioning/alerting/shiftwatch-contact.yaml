apiVersion: 1
contactPoints:
  - name: shiftwatch
    receivers:
      - uid: shiftwatch
        type: webhook
        disableResolveMessage: true  # An alarm that has run out says nothing of a recovery.
        settings:
          url: ${SHIFTWATCH_WEBHOOK_URL}
