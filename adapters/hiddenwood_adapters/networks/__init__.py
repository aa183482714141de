"""pgmpy networks as causal trees and as oracles."""
