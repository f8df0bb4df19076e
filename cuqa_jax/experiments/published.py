"""The CuQA paper's figures (Lee et al., 2022), in percent, all for T5-large."""

# Table 3, by method: K_s, P_s, K_t, P_t and F/U.
TABLE_3: dict[str, dict[str, tuple[float, ...]]] = {
    "zsre": {
        "base": (95.6, 95.2, 25.7, 28.5),
        "fine_tuning": (76.7, 70.6, 92.6, 85.9, 0.284),
        "recadam": (80.5, 74.7, 91.6, 83.5, 0.230),
        "k_adapter_3": (80.5, 70.8, 96.4, 89.6, 0.215),
        "lora": (71.1, 62.9, 92.9, 84.8, 0.366),
        "paper_k_adapter_3": (86.3, 78.9, 96.4, 91.1, 0.132),
        "paper_lora": (90.5, 90.6, 95.3, 89.4, 0.073),
    },
    "nq": {
        "base": (96.6, 94.9, 35.3, 33.7),
        "fine_tuning": (92.9, 82.5, 94.9, 92.9, 0.435),
        "recadam": (93.1, 82.1, 93.8, 92.1, 0.419),
        "k_adapter_3": (94.4, 81.4, 94.8, 89.4, 0.259),
        "lora": (89.8, 74.0, 94.0, 90.5, 0.800),
        "paper_k_adapter_3": (95.6, 88.1, 94.9, 90.3, 0.118),
        "paper_lora": (95.6, 95.2, 95.1, 90.0, 0.117),
    },
}

# Table 4's P_t on NQ + SituatedQA, by placement and rank.
TABLE_4 = {
    ("qv", 16): 59.6,
    ("qv", 64): 65.1,
    ("qv", 256): 65.5,
    ("feed_forward", 16): 87.1,
    ("feed_forward", 64): 89.2,
    ("feed_forward", 256): 90.0,
    ("all", 256): 89.3,
}

# Tables 5 and 6 on zsRE, by (truth, gate): the share of paraphrases, and generated and retrieved accuracy.
TABLES_5_AND_6: dict[tuple[str, str], tuple[float, ...]] = {
    ("source", "closed"): (40.7, 95.3),
    ("source", "open"): (9.3, 70.8, 0.0),
    ("target", "closed"): (1.8, 35.1),
    ("target", "open"): (48.2, 91.7, 97.4),
}
