"""Op and type definitions, their verifiers, and the index algebra."""
