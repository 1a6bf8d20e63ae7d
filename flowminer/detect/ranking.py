def strongest(*a):
    return []
