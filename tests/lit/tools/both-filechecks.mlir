// REQUIRES: both-filechecks
// RUN: echo "word" | filecheck %s --check-prefix=BOTH
// RUN: echo "word" | not filecheck %s --check-prefix=NEITHER
// RUN: echo "word" | not filecheck %s --check-prefix=PYTHON-ONLY

// BOTH: {{^[a-z]+$}}
// NEITHER: absent
// PYTHON-ONLY: {{^\w+$}}
