"""The steps of TSNE."""
