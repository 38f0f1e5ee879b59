abusive: Is this message abusive?

team:
  instructions: Which team should handle this?
  criteria:
    billing: payments, invoices and refunds
    shipping: delivery and tracking
    technical: bugs, errors and outages
    none of these:
