"""The baselines of KDA's and HierTrans's papers, one to a file."""
