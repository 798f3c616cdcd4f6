"""The experiments of Orozco, Gong and Xiang (BMVC 2009), on any dataset."""
