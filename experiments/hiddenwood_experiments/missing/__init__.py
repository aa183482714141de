"""What the experiments on missing inputs share: data, gaps, and the ways to handle them."""
