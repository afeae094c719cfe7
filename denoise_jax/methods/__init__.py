"""The contract between a method and the shared code: Method, Plan, Stage, Export and Assessment."""
