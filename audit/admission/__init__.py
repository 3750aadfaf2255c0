"""ValidatingAdmissionPolicies: what they match, what they would refuse, and the guards that Claimwatch offers."""
