export * from '../prepare.js';
