"""From a detector and labelled clips to AP and FDR."""
