"""Keep a closed-book QA model current without making it forget."""
