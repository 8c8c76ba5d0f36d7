"""The answers that Mata et al. published with CoPT (supplement, Table 3), in `paper.json`."""
