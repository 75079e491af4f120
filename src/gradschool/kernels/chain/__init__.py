"""`kinematic_chain`: where every link of a robot arm is, given the angles of its joints.

    T[j] = T[j-1] @ M[j], where T[-1] = I
    M[j] = offsets[j] @ Rot[j]
    Rot[j] = I + sin(theta[j]) * K[j] + (1 - cos(theta[j])) * K[j] @ K[j]

K[j] is the 4 x 4 matrix that takes the cross product with axes[j] / |axes[j]|, and is zero for a
zero axis. T[j] reaches the loss directly and through T[j+1], which gives its total gradient G. The
derivative of Rot[j] is Rot[j] @ K[j], so that of T[j] is T[j] @ K[j]:

    G[j]          = grad[j] + G[j+1] @ M[j+1].T, where G[J-1] = grad[J-1]
    grad_theta[j] = sum(G[j] * (T[j] @ K[j]))

The geometric Jacobian of robotics takes fewer multiplications, but holds only while every offset
is exactly rigid, and checking that would stall a GPU. This adjoint holds for any 4 x 4 offsets.
"""
